if(MESHAX_HAS_CHECKPOINT)
  add_executable(bench_checkpoint bench_checkpoint.cpp)
  target_link_libraries(bench_checkpoint PRIVATE meshax_bench meshax_compiled_checkpoint)
  target_compile_definitions(bench_checkpoint PRIVATE SAFETENSORS_PEER="${CMAKE_CURRENT_SOURCE_DIR}/safetensors_load.py"
    ORBAX_RESTORE_PEER="${CMAKE_CURRENT_SOURCE_DIR}/orbax_restore.py"
    ORBAX_PEER="${CMAKE_CURRENT_SOURCE_DIR}/orbax_save.py" DEFAULT_PYTHON="${PROJECT_SOURCE_DIR}/.deps/venv/bin/python")
endif()
