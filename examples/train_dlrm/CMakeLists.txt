if(NOT CLI11_FOUND)
  return()
endif()
if(MESHAX_BATCH_BUILD)
  meshax_optimise_lightly()
endif()

meshax_add_training_example(train_dlrm)
