meshax_add_suite(embedding SOURCES table.cpp optimizers.cpp updates.cpp full_tables.cpp)
