# scripts/gpu adds this file to the project. It lists the programs in programs.txt, and gives each a target ready_NAME,
# which makes the file ready/NAME once the program is up to date. So a program can run while others still build, and an
# old one never runs in place of one that no longer compiles.

function(meshax_list_programs directory)
  get_directory_property(targets DIRECTORY "${directory}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "EXECUTABLE")
      file(APPEND "${CMAKE_BINARY_DIR}/programs.txt" "${target}\n")
      add_custom_target(ready_${target} COMMAND "${CMAKE_COMMAND}" -E touch ready/${target} VERBATIM)
      add_dependencies(ready_${target} ${target})
    endif()
  endforeach()
  get_directory_property(children DIRECTORY "${directory}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    meshax_list_programs("${child}")
  endforeach()
endfunction()

file(WRITE "${CMAKE_BINARY_DIR}/programs.txt" "")
cmake_language(DEFER CALL meshax_list_programs "${CMAKE_SOURCE_DIR}")
