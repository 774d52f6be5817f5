# Sets `tutorials` to the names of those that this machine can build, and NAME_needs to the libraries that each adds.

file(GLOB tutorials CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_LIST_DIR} ${CMAKE_CURRENT_LIST_DIR}/[0-9]*.cpp)
list(TRANSFORM tutorials REPLACE "\\.cpp$" "")

find_path(MESHAX_FFTW_INCLUDE_DIR fftw3.h)
find_library(MESHAX_FFTW_LIBRARY fftw3f)
if(MESHAX_FFTW_INCLUDE_DIR AND MESHAX_FFTW_LIBRARY AND (TARGET CUDA::cufft OR NOT MESHAX_HAS_CUDA))
  add_library(meshax_fftw UNKNOWN IMPORTED)
  set_target_properties(meshax_fftw PROPERTIES
    IMPORTED_LOCATION ${MESHAX_FFTW_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${MESHAX_FFTW_INCLUDE_DIR})
  set(03_sharded_fft_needs meshax_fftw)
  if(MESHAX_HAS_CUDA)
    list(APPEND 03_sharded_fft_needs CUDA::cufft)
  endif()
else()
  list(REMOVE_ITEM tutorials 03_sharded_fft)
endif()

if(MESHAX_HAS_CHECKPOINT)
  set(11_checkpoints_needs meshax_compiled_checkpoint)
else()
  list(REMOVE_ITEM tutorials 11_checkpoints)
endif()
