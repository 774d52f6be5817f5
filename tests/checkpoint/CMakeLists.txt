if(MESHAX_HAS_CHECKPOINT)
  meshax_add_suite(checkpoint SOURCES round_trip.cpp element_types.cpp failures.cpp tables.cpp resumed_tables.cpp
                   table_owners.cpp items.cpp collections.cpp formats.cpp trees.cpp half_steps.cpp deltas.cpp
                   delta_policies.cpp delta_collections.cpp)
  foreach(target IN ITEMS test_checkpoint test_checkpoint_gpu)
    if(TARGET ${target})
      target_link_libraries(${target} PRIVATE meshax_compiled_checkpoint)
    endif()
  endforeach()
  add_subdirectory(cluster)
  add_subdirectory(files)
endif()
