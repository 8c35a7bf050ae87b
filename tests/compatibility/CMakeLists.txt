affinity_program(compatibility_api SOURCES api-1.0.cpp
                 LINK OpenMP::OpenMP_CXX $<TARGET_NAME_IF_EXISTS:affinity::mpi> ${CMAKE_DL_LIBS})
affinity_test(compatibility_api COMMAND compatibility_api)

if(TARGET affinity_cli)
    affinity_test(compatibility_plan
                  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_plan.py $<TARGET_FILE:affinity_cli>
                          ${CMAKE_CURRENT_SOURCE_DIR}/snapshot-1.json ${CMAKE_CURRENT_SOURCE_DIR}/plan-1.json
                          ${CMAKE_CURRENT_SOURCE_DIR}/budgets-1.2.json)
endif()
