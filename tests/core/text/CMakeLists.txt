unit_tests(core values.cpp)
