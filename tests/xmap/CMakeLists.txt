meshax_add_suite(xmap SOURCES programs.cpp collectives.cpp numbers.cpp on_blocks.cpp along_an_axis.cpp fusion.cpp LABELS xmap)
