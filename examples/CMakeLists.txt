# A project of its own, which builds against an installed gpuset:
#     cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=$HOME/.local
cmake_minimum_required(VERSION 3.16)
project(gpuset_examples C)
option(WITH_CUDA "Build the CUDA example" OFF)
option(WITH_FORTRAN "Build the Fortran example, which needs MPI" OFF)

find_package(gpuset 0.1 REQUIRED)

add_executable(which_card which_card.c)
target_link_libraries(which_card PRIVATE gpuset::gpuset)

add_executable(which_card_static which_card.c)
target_link_libraries(which_card_static PRIVATE gpuset::static)

if(WITH_CUDA)
  enable_language(CUDA)
  add_executable(kernel kernel.cu)
  target_link_libraries(kernel PRIVATE gpuset::gpuset)
endif()

if(WITH_FORTRAN)
  enable_language(Fortran)
  find_package(MPI REQUIRED COMPONENTS Fortran)
  add_executable(ranks ranks.f90 "${gpuset_FORTRAN_MODULE}")
  target_link_libraries(ranks PRIVATE gpuset::gpuset MPI::MPI_Fortran)
endif()
