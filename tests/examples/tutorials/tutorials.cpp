#include "tutorials.hpp"

#include "tutorial_includes.inc"

#include "tutorial_bodies.inc"
