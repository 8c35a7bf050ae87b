unit_tests(adapters.foreign_memory foreign_memory_test.cpp)
target_link_libraries(unit_tests PRIVATE affinity::thrust)
