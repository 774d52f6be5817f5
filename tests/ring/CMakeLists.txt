meshax_add_suite(ring SOURCES all_to_all_v.cpp)
