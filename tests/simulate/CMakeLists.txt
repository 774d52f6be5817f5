# scripts/simulate, with this build's simulator so that it need not make another.
if(MESHAX_HAS_CHECKPOINT)
  set(flags -DWITH_CHECKPOINT)
endif()
foreach(part builds libraries)
  meshax_add_sim_test(simulate_script.${part}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${part} $<TARGET_FILE:meshax_sim> ${flags}
    ENVIRONMENT CUDAToolkit_ROOT=${CUDAToolkit_BIN_DIR}/.. NCCL_ROOT=${MESHAX_NCCL_INCLUDE_DIR}/..)
endforeach()
