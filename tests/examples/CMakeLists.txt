if(MESHAX_BUILD_EXAMPLES AND CLI11_FOUND)
  foreach(part contract movielens)
    add_test(NAME embedding_lookup.${part}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/embedding_lookup.sh $<TARGET_FILE:embedding_lookup> ${part})
    set_tests_properties(embedding_lookup.${part} PROPERTIES LABELS examples SKIP_RETURN_CODE 77 TIMEOUT 300)
  endforeach()

  if(MESHAX_HAS_MPI)
    set(launcher ${MPIEXEC_EXECUTABLE} ${MPIEXEC_PREFLAGS} ${MPIEXEC_NUMPROC_FLAG})
  endif()
  set(parts synthetic movielens files)
  if(MESHAX_HAS_CHECKPOINT)
    list(APPEND parts resume)
  endif()
  foreach(part IN LISTS parts)
    add_test(NAME train_recommender.${part}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/train_recommender.sh $<TARGET_FILE:train_recommender> ${part} ${launcher})
    set_tests_properties(train_recommender.${part} PROPERTIES
      LABELS examples ENVIRONMENT "${meshax_mpi_environment}" SKIP_RETURN_CODE 77 TIMEOUT 300)
  endforeach()

  list(REMOVE_ITEM parts movielens)
  foreach(part IN LISTS parts)
    add_test(NAME train_dlrm.${part}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/train_dlrm.sh $<TARGET_FILE:train_dlrm> ${part} ${launcher})
    set_tests_properties(train_dlrm.${part} PROPERTIES
      LABELS examples ENVIRONMENT "${meshax_mpi_environment}" TIMEOUT 300)
  endforeach()
  meshax_add_sim_test(train_dlrm.sim LABELS examples
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/train_dlrm.sh $<TARGET_FILE:train_dlrm_sim> simulated)

  if(MESHAX_HAS_CHECKPOINT)
    add_test(NAME reshard_checkpoint.flags
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/reshard_checkpoint.sh $<TARGET_FILE:reshard_checkpoint>)
    set_tests_properties(reshard_checkpoint.flags PROPERTIES LABELS examples TIMEOUT 300)
  endif()

  foreach(example embedding_lookup train_recommender)
    foreach(data synthetic movielens)
      meshax_add_sim_test(${example}.sim.${data} LABELS examples
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/simulated.sh ${example} ${data} $<TARGET_FILE:${example}_sim>)
    endforeach()
    set_tests_properties(${example}.sim.movielens PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endif()

add_subdirectory(tutorials)
