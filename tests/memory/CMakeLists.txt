affinity_program(memory_tests SOURCES heap.cpp pool.cpp model.cpp LINK test_main)
affinity_test(memory LABELS sanitize COMMAND memory_tests)
