set(generated function_list.h c_wrappers.c fortran_wrappers.c)
list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE mpi_includes)
file(GENERATE OUTPUT mpi_header.c CONTENT "#include <mpi.h>\n")
add_custom_command(
  OUTPUT ${generated} mpi.i
  COMMAND ${CMAKE_C_COMPILER} -E -P ${mpi_includes} mpi_header.c -o mpi.i
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generate.py mpi.i .
  DEPENDS functions.txt generate.py kinds.py table.py
  COMMENT "Generating the MPI wrappers")

sources_in(sources .)
add_library(rankscope_preload SHARED ${generated} ${sources})
target_include_directories(rankscope_preload PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# A wide load of fields that were just stored stalls the CPU.
target_compile_options(rankscope_preload PRIVATE -fno-tree-slp-vectorize)
target_link_libraries(rankscope_preload PRIVATE rs_capture)
target_link_options(rankscope_preload PRIVATE LINKER:-z,nodelete)
if(NOT RANKSCOPE_SANITIZE)
  target_link_options(rankscope_preload PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(rankscope_preload PROPERTIES OUTPUT_NAME rankscope
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
install(TARGETS rankscope_preload DESTINATION lib)
