// What a program in the compiled mode compiles once.

#include <meshax/implementation.hpp>
