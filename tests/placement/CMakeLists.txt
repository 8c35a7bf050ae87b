affinity_program(placement_tests LINK test_main
                 SOURCES optimality.cpp choices.cpp identity.cpp budgets.cpp findings.cpp report.cpp wire.cpp)
affinity_test(placement LABELS sanitize COMMAND placement_tests)

affinity_program(placement_benchmark SOURCES benchmark.cpp OPTIMIZE 2)
target_include_directories(placement_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/tools)
