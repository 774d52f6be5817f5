# The threaded back end under ThreadSanitizer and AddressSanitizer, and its memory over many lookups.
set(cases ../array/failures.cpp ../array/lifetime.cpp ../collective/movement.cpp ../collective/disagreement.cpp
  ../ring/all_to_all_v.cpp ../lookup/lookup.cpp ../lookup/lookup_errors.cpp ../trace/tracing.cpp)
meshax_join_sources(joined sanitized.cpp ${cases} canaries.cpp)

set(thread_report "ThreadSanitizer: data race")
set(address_report "AddressSanitizer: use-after-poison")
foreach(kind thread address)
  set(target test_${kind}_sanitizer)
  meshax_add_test_program(${target} ${joined})
  target_link_libraries(${target} PRIVATE meshax::meshax)
  # Unoptimised, instrumented code compiles in half the time.
  target_compile_options(${target} PRIVATE -fsanitize=${kind} -O0)
  target_link_options(${target} PRIVATE -fsanitize=${kind})
  # The linter has seen these sources in the suite.
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME sanitizer.${kind} COMMAND ${target} ~[large]~[.])
  add_test(NAME sanitizer.${kind}.canary COMMAND ${target} [${kind}])
  set_tests_properties(sanitizer.${kind} sanitizer.${kind}.canary PROPERTIES LABELS sanitizer TIMEOUT 600)
  set_tests_properties(sanitizer.${kind}.canary PROPERTIES PASS_REGULAR_EXPRESSION "${${kind}_report}")
endforeach()
