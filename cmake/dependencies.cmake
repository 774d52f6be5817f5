# Finds what meshax stands on, and downloads nothing. The installed package runs this file too, on its user's machine.
#
# Sets MESHAX_HAS_CUDA, _NCCL, _MPI and _CHECKPOINT. For each component, and for meshax itself, meshax_lacks_NAME says
# what is missing, or is empty.

set(meshax_components gpu nccl mpi checkpoint)
foreach(component IN ITEMS meshax ${meshax_components})
  set(meshax_lacks_${component} "")
endforeach()

# FindThreads refuses a project whose only language is CUDA.
set(meshax_threads pthread)
if(CMAKE_C_COMPILER_LOADED OR CMAKE_CXX_COMPILER_LOADED)
  find_package(Threads QUIET REQUIRED)
  set(meshax_threads Threads::Threads)
endif()

# Until CUDA is enabled, FindCUDAToolkit takes the nvcc on PATH, even where another has been chosen.
if(NOT CMAKE_CUDA_COMPILER_LOADED AND NOT DEFINED CUDAToolkit_ROOT AND NOT DEFINED ENV{CUDAToolkit_ROOT})
  foreach(compiler IN ITEMS "$ENV{CUDACXX}" "${CMAKE_CUDA_COMPILER}")
    if(compiler MATCHES "^(/.+)/bin/nvcc$")
      set(CUDAToolkit_ROOT ${CMAKE_MATCH_1})
    endif()
  endforeach()
endif()
find_package(CUDAToolkit 12.4 QUIET)

# The toolkit's own CCCL comes first, because nvcc would use it anyway.
set(meshax_toolkit_includes "")
if(CUDAToolkit_FOUND)
  set(meshax_toolkit_includes ${CUDAToolkit_INCLUDE_DIRS})
endif()
find_path(MESHAX_CCCL_INCLUDE_DIR cuda/std/mdspan HINTS ${meshax_toolkit_includes} ${meshax_cccl_hint}
  PATH_SUFFIXES cccl DOC "The folder that holds CCCL's cuda/")
if(NOT EXISTS "${MESHAX_CCCL_INCLUDE_DIR}/cuda/std/mdspan")
  string(CONCAT meshax_lacks_meshax "needs CCCL's headers, which come with CUDA 12.4 or later. Without CUDA, run "
    "`pip install --target DIR nvidia-cuda-cccl` and set MESHAX_CCCL_INCLUDE_DIR to DIR/nvidia/cu13/include/cccl.")
endif()

find_path(MESHAX_HANA_INCLUDE_DIR boost/hana/tuple.hpp HINTS ${Boost_INCLUDE_DIRS} ${Boost_ROOT} ENV BOOST_ROOT
  PATH_SUFFIXES include DOC "The folder that holds boost/hana")
if(NOT EXISTS "${MESHAX_HANA_INCLUDE_DIR}/boost/hana/tuple.hpp")
  set(meshax_lacks_meshax "needs Boost.Hana (Debian: libboost-dev). Install it, or set MESHAX_HANA_INCLUDE_DIR.")
endif()

if(NOT MESHAX_WITH_CUDA)
  set(meshax_lacks_gpu "needs MESHAX_WITH_CUDA to be ON.")
elseif(NOT CUDAToolkit_FOUND)
  set(meshax_lacks_gpu "needs the CUDA Toolkit 12.4 or later. Put its nvcc on PATH, or set CUDAToolkit_ROOT.")
endif()

if(meshax_lacks_gpu)
  set(meshax_lacks_nccl "${meshax_lacks_gpu}")
elseif(NOT MESHAX_WITH_NCCL)
  set(meshax_lacks_nccl "needs MESHAX_WITH_NCCL to be ON.")
else()
  find_path(MESHAX_NCCL_INCLUDE_DIR nccl.h HINTS ${NCCL_ROOT} ENV NCCL_ROOT ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
  # The library beside the header comes first. NCCL's Python package has only the versioned name.
  find_library(MESHAX_NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR
    HINTS ${MESHAX_NCCL_INCLUDE_DIR}/.. ${NCCL_ROOT} ENV NCCL_ROOT ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib lib64)
  if(NOT MESHAX_NCCL_INCLUDE_DIR OR NOT MESHAX_NCCL_LIBRARY)
    set(meshax_lacks_nccl "needs nccl.h and libnccl. Set NCCL_ROOT to the folder above them.")
  else()
    file(STRINGS ${MESHAX_NCCL_INCLUDE_DIR}/nccl.h meshax_nccl_version REGEX "^#define NCCL_(MAJOR|MINOR) ")
    string(REGEX MATCHALL "[0-9]+" meshax_nccl_version "${meshax_nccl_version}")
    list(JOIN meshax_nccl_version . meshax_nccl_version)
    if(meshax_nccl_version VERSION_LESS 2.26)
      set(meshax_lacks_nccl
        "needs NCCL 2.26 or later, not ${meshax_nccl_version}. Set NCCL_ROOT to a newer one, in a new build folder.")
    endif()
  endif()
endif()

if(NOT MESHAX_WITH_MPI)
  set(meshax_lacks_mpi "needs MESHAX_WITH_MPI to be ON.")
elseif(NOT CMAKE_CXX_COMPILER_LOADED)
  set(meshax_lacks_mpi "needs CXX among the project's languages, or CMake cannot find MPI.")
else()
  find_package(MPI QUIET COMPONENTS CXX)
  if(NOT MPI_CXX_FOUND)
    set(meshax_lacks_mpi "needs MPI (Debian: libopenmpi-dev). Install it, or set MPI_HOME.")
  endif()
endif()

find_path(MESHAX_JSON_INCLUDE_DIR nlohmann/json.hpp DOC "The folder that holds nlohmann/json.hpp")
find_path(MESHAX_ZSTD_INCLUDE_DIR zstd.h)
find_library(MESHAX_ZSTD_LIBRARY zstd)
if(NOT MESHAX_JSON_INCLUDE_DIR OR NOT MESHAX_ZSTD_INCLUDE_DIR OR NOT MESHAX_ZSTD_LIBRARY)
  set(meshax_lacks_checkpoint "needs nlohmann/json and zstd (Debian: nlohmann-json3-dev libzstd-dev).")
endif()

# Only other tools' checkpoints need these codecs, so the component does without them.
set(meshax_codecs "")
set(meshax_lacks_codecs "")
foreach(codec IN ITEMS "ZLIB;zlib.h;z;zlib (Debian: zlib1g-dev)" "BLOSC;blosc.h;blosc;c-blosc (Debian: libblosc-dev)")
  list(POP_FRONT codec meshax_codec meshax_codec_header meshax_codec_library)
  find_path(MESHAX_${meshax_codec}_INCLUDE_DIR ${meshax_codec_header})
  find_library(MESHAX_${meshax_codec}_LIBRARY ${meshax_codec_library})
  if(MESHAX_${meshax_codec}_INCLUDE_DIR AND MESHAX_${meshax_codec}_LIBRARY)
    list(APPEND meshax_codecs ${meshax_codec})
  else()
    list(APPEND meshax_lacks_codecs "${codec}")
  endif()
endforeach()

set(meshax_features CUDA NCCL MPI CHECKPOINT)
foreach(component feature IN ZIP_LISTS meshax_components meshax_features)
  if(meshax_lacks_${component})
    set(MESHAX_HAS_${feature} OFF)
  else()
    set(MESHAX_HAS_${feature} ON)
  endif()
endforeach()
