cmake_minimum_required(VERSION 3.25)
project(lookup LANGUAGES CXX CUDA)

find_package(meshax 0.1 REQUIRED COMPONENTS gpu)

# [compiled]
add_executable(lookup main.cu)
target_link_libraries(lookup PRIVATE meshax::compiled)
# [compiled]
