meshax_add_suite(embedding SOURCES steps.cpp table.cpp optimizers.cpp updates.cpp full_tables.cpp growth.cpp policies.cpp streams.cpp
                 collections.cpp collection_rules.cpp collection_peers.cpp)
