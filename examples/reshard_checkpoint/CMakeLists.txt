if(MESHAX_BATCH_BUILD)
  meshax_optimise_lightly()
endif()

if(MESHAX_HAS_CHECKPOINT AND CLI11_FOUND)
  meshax_add_program(reshard_checkpoint reshard_checkpoint.cpp)
  target_link_libraries(reshard_checkpoint PRIVATE meshax_compiled_checkpoint meshax_example_common)
endif()
