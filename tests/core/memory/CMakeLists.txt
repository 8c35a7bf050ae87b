unit_tests(memory heap.cpp pool.cpp model.cpp waiting.cpp fragmentation.cpp pinned.cpp report.cpp)
target_compile_definitions(unit_tests PRIVATE TRACE_FOLDER="${PROJECT_SOURCE_DIR}/benchmarks/traces")
