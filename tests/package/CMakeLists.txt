# Each folder here is a project that uses meshax. `check` builds them outside the checkout, without optimisation.

set(routes add_subdirectory components fetch_content mixed_macros no_cuda shared_libraries)
set(found ${meshax_components})
foreach(component IN LISTS meshax_components)
  if(meshax_lacks_${component})
    list(REMOVE_ITEM found ${component})
  endif()
endforeach()
list(JOIN found " " found)
list(JOIN CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES ":" system_includes)
set(environment CMAKE=${CMAKE_COMMAND} CTEST=${CMAKE_CTEST_COMMAND} CMAKE_GENERATOR=Ninja CXX=${CMAKE_CXX_COMPILER}
  VERSION=${meshax_version} COMPONENTS=${found} CCCL=${MESHAX_CCCL_INCLUDE_DIR} HOST_FOLDERS=${system_includes})

if(MESHAX_HAS_MPI)
  list(APPEND environment MPIEXEC=${MPIEXEC_EXECUTABLE} ${meshax_mpi_environment})
endif()
if(MESHAX_HAS_CUDA)
  list(APPEND routes compiled cuda_parent find_package nvcc)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include)
  list(APPEND environment CUDACXX=${CMAKE_CUDA_COMPILER} CUDA_INCLUDE=${cuda_include})
endif()
if(MESHAX_HAS_NCCL)
  cmake_path(GET MESHAX_NCCL_LIBRARY PARENT_PATH nccl_folder)
  list(APPEND environment NCCL_INCLUDE=${MESHAX_NCCL_INCLUDE_DIR} NCCL_FOLDER=${nccl_folder} NCCL_ROOT=${nccl_folder}/..)
endif()

if(CLI11_FOUND)
  list(APPEND environment EXAMPLE_LIBRARY=$<TARGET_FILE:meshax_example_common>)
else()
  list(FILTER routes INCLUDE REGEX "^(compiled|components|cuda_parent|mixed_macros|shared_libraries)$") # the others need the example
endif()

foreach(route IN LISTS routes)
  add_test(NAME package.${route} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${route})
  set_tests_properties(package.${route} PROPERTIES LABELS package ENVIRONMENT "${environment}" TIMEOUT 900)
endforeach()

# Never built. It tells clang-tidy how to compile these files.
add_library(package_programs OBJECT EXCLUDE_FROM_ALL components/main.cpp)
target_link_libraries(package_programs PRIVATE meshax::meshax meshax_warnings)
if(MESHAX_HAS_NCCL)
  target_sources(package_programs PRIVATE load_nccl.cpp)
  target_include_directories(package_programs SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${MESHAX_NCCL_INCLUDE_DIR})
endif()
target_compile_definitions(package_programs PRIVATE PACKAGE_VERSION="")
