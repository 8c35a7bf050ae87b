affinity_program(core_tests SOURCES values.cpp LINK test_main)
affinity_test(core LABELS sanitize COMMAND core_tests)
