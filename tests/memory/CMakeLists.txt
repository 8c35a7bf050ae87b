unit_tests(memory heap.cpp pool.cpp model.cpp)
