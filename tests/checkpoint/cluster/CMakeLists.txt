# What checkpoints do only across processes.
if(MESHAX_HAS_MPI)
  meshax_join_sources(joined checkpoint_cluster.cpp latest.cpp agreements.cpp over_nfs.cpp)
  meshax_add_test_program(test_checkpoint_cluster ${joined} nfs_client.cpp)
  target_link_libraries(test_checkpoint_cluster PRIVATE meshax_compiled_checkpoint meshax_test_processes)
  foreach(processes 2 4)
    meshax_add_mpi_test(checkpoint.cluster.${processes} ${processes} test_checkpoint_cluster)
  endforeach()
endif()
