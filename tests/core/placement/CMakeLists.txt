unit_tests(placement optimality.cpp choices.cpp identity.cpp budgets.cpp claims.cpp findings.cpp report.cpp wire.cpp fitness.cpp
           verdicts.cpp readers.cpp started.cpp)

affinity_program(nvml_stand_in LIBRARY MODULE SOURCES nvml_stand_in.cpp)
add_dependencies(unit_tests nvml_stand_in)
target_compile_definitions(unit_tests PRIVATE NVML_STAND_IN="$<TARGET_FILE:nvml_stand_in>")
target_link_libraries(unit_tests PRIVATE ${CMAKE_DL_LIBS})
