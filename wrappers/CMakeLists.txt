add_custom_command(
  OUTPUT exports.c
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/exports.py exports.c
  DEPENDS functions.txt exports.py table.py
  COMMENT "Generating the exported MPI functions")
set_source_files_properties(exports.c PROPERTIES COMPILE_OPTIONS -fno-lto)

sources_in(sources dispatch)
add_library(rankscope_preload SHARED exports.c abi/families.c ${sources})
target_link_libraries(rankscope_preload PRIVATE rs_capture)
target_link_options(rankscope_preload PRIVATE LINKER:-z,nodelete)
if(NOT RANKSCOPE_SANITIZE)
  target_link_options(rankscope_preload PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(rankscope_preload PROPERTIES OUTPUT_NAME rankscope
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
install(TARGETS rankscope_preload DESTINATION lib)

file(GENERATE OUTPUT mpi_header.c CONTENT "#include <mpi.h>\n")
sources_in(sources .)
foreach(family ${MPI_FAMILIES})
  set(generated ${family}/function_list.h ${family}/hand_written_list.h ${family}/wrappers.c)
  list(TRANSFORM MPI_HEADERS_${family} PREPEND -I OUTPUT_VARIABLE mpi_includes)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${family})
  add_custom_command(
    OUTPUT ${generated} ${family}/mpi.i
    COMMAND ${CMAKE_C_COMPILER} -E -P ${mpi_includes} mpi_header.c -o ${family}/mpi.i
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${family}/mpi.i ${family}
    DEPENDS functions.txt generate.py kinds.py table.py
    COMMENT "Generating the wrappers for ${family}")

  # It sees MPI's headers, but does not link it.
  add_library(wrappers_${family} OBJECT ${generated} ${sources} abi/library.c abi/${family}.c)
  target_include_directories(wrappers_${family} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${family})
  target_include_directories(wrappers_${family} SYSTEM PRIVATE ${MPI_HEADERS_${family}})
  target_compile_definitions(wrappers_${family} PRIVATE RS_FAMILY_NAME="${family}"
                             RS_MPI_SONAME="${MPI_SONAME_${family}}")
  # A wide load of fields that were just stored stalls the CPU.
  target_compile_options(wrappers_${family} PRIVATE -fno-tree-slp-vectorize -fno-lto)
  target_link_libraries(wrappers_${family} PRIVATE product_settings)

  # The families' code has the same names, so each becomes one object that keeps those to itself.
  add_custom_command(
    OUTPUT ${family}/family.o
    COMMAND ${CMAKE_LINKER} -r $<TARGET_OBJECTS:wrappers_${family}> -o ${family}/whole.o
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=rs_family_${family} ${family}/whole.o ${family}/family.o
    DEPENDS wrappers_${family} $<TARGET_OBJECTS:wrappers_${family}>
    COMMAND_EXPAND_LISTS)
  target_sources(rankscope_preload PRIVATE ${family}/family.o)
endforeach()
