unit_tests(placement optimality.cpp choices.cpp identity.cpp budgets.cpp findings.cpp report.cpp wire.cpp)

affinity_program(placement_benchmark ON_REQUEST SOURCES benchmark.cpp OPTIMIZE 2)
target_include_directories(placement_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/tools)
