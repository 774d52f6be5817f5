meshax_add_suite(trace SOURCES tracing.cpp)
