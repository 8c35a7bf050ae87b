unit_tests(memory heap.cpp pool.cpp model.cpp waiting.cpp fragmentation.cpp pinned.cpp report.cpp)
target_compile_definitions(unit_tests PRIVATE TRACE_FOLDER="${PROJECT_SOURCE_DIR}/benchmarks/traces")
affinity_test(memory.slow COMMAND unit_tests --test-suite=slow) # takes minutes under a sanitizer
