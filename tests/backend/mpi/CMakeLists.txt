# What only the MPI transport can show. The behavioural suite runs under mpirun too.
if(NOT MESHAX_HAS_MPI)
  return()
endif()

meshax_join_sources(joined mpi.cpp transport.cpp faults.cpp mismatches.cpp jobs.cpp)
meshax_add_test_program(test_mpi ${joined})
target_link_libraries(test_mpi PRIVATE meshax_test_processes)
meshax_add_mpi_test(mpi.transport 4 test_mpi)
meshax_add_mpi_test(mpi.two_processes 2 test_mpi [two])
# Shared memory then moves a large message in pieces, as a network does.
meshax_add_mpi_test(mpi.piecewise 2 test_mpi [piecewise])
set_property(TEST mpi.piecewise APPEND PROPERTY ENVIRONMENT OMPI_MCA_btl_vader_single_copy_mechanism=none)

# meshax_add_job_test(NAME ENDING PATTERN [PROCESSES]): jobs.cpp's case of that name, on 3 processes by default, must
# end by itself, with `success` or `failure`, and print the pattern.
function(meshax_add_job_test name ending pattern)
  set(processes 3)
  if(ARGN)
    set(processes ${ARGN})
  endif()
  add_test(NAME mpi.job.${name} COMMAND ${CMAKE_COMMAND} -DENDING=${ending} -DPATTERN=${pattern}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/check_job.cmake --
    ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${processes} ${MPIEXEC_PREFLAGS} $<TARGET_FILE:test_mpi> ${name})
  set_tests_properties(mpi.job.${name} PROPERTIES LABELS mpi ENVIRONMENT "${meshax_mpi_environment}" PROCESSORS ${processes})
endfunction()

meshax_add_job_test(plain success "rows are right")
meshax_add_job_test(single_threaded success "rows are right")
meshax_add_job_test(throws failure "waiting in ring_lookup [a-z ]+ device [012], which has stopped after this: device 1: bad key")
meshax_add_job_test(stopped failure "gave up after 2000 ms waiting in ring_lookup [a-z ]+ device [012]")
meshax_add_job_test(goes_on_alone failure "finished alone")
meshax_add_job_test(killed failure "about to be killed")
meshax_add_job_test(absent failure "gave up after 500 ms waiting in mpi::devices")
meshax_add_job_test(returns_one failure "rank 1 of 3 exits with status 1")
meshax_add_job_test(exits_in_a_body failure "rank 1 of 3 exits with status 3")
meshax_add_job_test(exits_with_zero failure "waiting in ring_lookup [a-z ]+ device [012], which has stopped after this: device 1: its process exited with status 0")
meshax_add_job_test(never_meets failure "mpi::devices: rank 1 has left")
meshax_add_job_test(stranger_leaves success "from device 3, which has stopped after this: device 3: its process called MPI_Finalize" 6)
meshax_add_job_test(looks_out success "needs device 3, which has stopped after this: device 3: its process called MPI_Finalize" 6)
meshax_add_job_test(looks_round_a_circle success "disagree: device 0 is in pmax, but device [12] is in psum")
meshax_add_job_test(forks success "the parent goes on")
meshax_add_job_test(finalizes_cleanly success "nothing is pending")

if(MESHAX_BUILD_EXAMPLES)
  meshax_add_mpi_test(mpi.example 4 cluster_sum)
  set_tests_properties(mpi.example PROPERTIES PASS_REGULAR_EXPRESSION "10 values on 4 devices; the first ones sum to 10")
endif()

# Threads need no launcher, and the case is built here anyway.
add_test(NAME cpu.flat_memory COMMAND test_mpi [flat])
set_tests_properties(cpu.flat_memory PROPERTIES LABELS cpu TIMEOUT 600)
