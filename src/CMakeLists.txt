sources_in(sources base system)
add_library(rs_base STATIC ${sources})
target_link_libraries(rs_base PUBLIC product_settings)

sources_in(sources format)
list(REMOVE_ITEM sources format/tables_page.c)
add_library(rs_format STATIC ${sources})
target_link_libraries(rs_format PUBLIC rs_base)

add_executable(format_page EXCLUDE_FROM_ALL format/tables_page.c)
target_link_libraries(format_page PRIVATE rs_format)

sources_in(sources clock)
add_library(rs_clock STATIC ${sources})
target_link_libraries(rs_clock PUBLIC rs_format)

# The preload's part of src/.
sources_in(sources job runtime host watch preload)
if(PMIX_FOUND)
  list(REMOVE_ITEM sources job/no_pmix.c)
else()
  list(REMOVE_ITEM sources job/pmix.c)
endif()
add_library(rs_capture OBJECT ${sources})
target_include_directories(rs_capture SYSTEM PRIVATE ${PMIX_INCLUDE_DIRS})
target_link_libraries(rs_capture PUBLIC rs_clock)
set_source_files_properties(preload/dlsym.c PROPERTIES
                            COMPILE_OPTIONS "-O2;-fno-sanitize=all;-fno-lto;-fno-stack-protector")

# These run in a signal handler.
set_source_files_properties(host/capture.c host/peek.c host/python.c PROPERTIES
                            COMPILE_OPTIONS "-O2;-fno-sanitize=all")
target_compile_definitions(rs_capture PRIVATE RS_WITH_UNWINDER=$<BOOL:${HAS_LIBUNWIND}>)

sources_in(sources symbols)
add_library(rs_symbols STATIC ${sources})
target_link_libraries(rs_symbols PUBLIC rs_format PRIVATE PkgConfig::LIBDW stdc++)

if(WITH_CUDA)
  add_library(rs_cupti STATIC cuda/cupti/library.c)
  target_link_libraries(rs_cupti PUBLIC rs_base cuda_headers)
  get_filename_component(cuda_root ${CUDAToolkit_BIN_DIR} DIRECTORY)
  target_compile_definitions(rs_cupti PRIVATE RS_CUDA_ROOT="${cuda_root}"
                                      PUBLIC RS_WITH_COUNTERS=$<BOOL:${WITH_COUNTERS}>)

  sources_in(sources cuda cuda/cupti cuda/control cuda/activity cuda/nccl cuda/nvtx cuda/watch)
  list(REMOVE_ITEM sources cuda/cupti/library.c cuda/cupti/profiler.c)
  add_library(rankscope_cuda MODULE ${sources}
    cuda/counters/pc_sampling.c cuda/counters/sessions.c cuda/counters/source_lines.c)
  target_link_libraries(rankscope_cuda PRIVATE rankscope_preload rs_cupti rs_format)
  target_link_options(rankscope_cuda PRIVATE LINKER:-z,nodelete)
  set_target_properties(rankscope_cuda PROPERTIES INSTALL_RPATH $ORIGIN
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS rankscope_cuda DESTINATION lib)
endif()

if(WITH_COUNTERS)
  target_sources(rs_cupti PRIVATE
    cuda/counters/metric_groups.c cuda/counters/metric_names.c cuda/cupti/profiler.c)
  target_sources(rankscope_cuda PRIVATE
    cuda/counters/counters.c cuda/counters/pm_sampling.c cuda/counters/selection.c)
  add_executable(metrics cuda/counters/metric_listing.c)
  target_link_libraries(metrics PRIVATE rs_cupti)
  set_target_properties(metrics PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rankscope)
  install(TARGETS metrics DESTINATION lib/rankscope)
endif()

sources_in(store_sources team store/hdf5 store/read store/write store/recover)
sources_in(command_sources cli cli/ctl cli/doctor cli/watch)
list(REMOVE_ITEM command_sources cli/doctor/probe.c)
foreach(family ${WRITING_FAMILIES})
  add_library(rs_store_${family} STATIC ${store_sources})
  target_link_libraries(rs_store_${family} PUBLIC rs_clock rs_symbols hdf5_${family})

  set(folder lib/rankscope/${family})
  add_library(store_${family} MODULE store/module.c)
  target_link_libraries(store_${family} PRIVATE rs_store_${family})
  set_target_properties(store_${family} PROPERTIES PREFIX "" OUTPUT_NAME store
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  install(TARGETS store_${family} DESTINATION ${folder})

  # The first family's command starts the other's under that one's launcher.
  if(family STREQUAL MPI_FIRST)
    set(folder bin)
  endif()
  add_executable(command_${family} ${command_sources} job/launcher.c)
  target_compile_definitions(command_${family} PRIVATE RS_FAMILY_NAME="${family}")
  target_link_libraries(command_${family} PRIVATE rs_formats rs_analysis_${family} PkgConfig::JANSSON)
  set_target_properties(command_${family} PROPERTIES OUTPUT_NAME rankscope
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  install(TARGETS command_${family} DESTINATION ${folder})
  lint_only_if_first(${family} rs_store_${family} store_${family} command_${family})
endforeach()
add_library(rs_store ALIAS rs_store_${MPI_FIRST})

foreach(family ${MPI_FAMILIES})
  add_executable(probe_${family} cli/doctor/probe.c)
  target_link_libraries(probe_${family} PRIVATE rs_base mpi_${family})
  set_target_properties(probe_${family} PROPERTIES OUTPUT_NAME probe
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rankscope/${family})
  install(TARGETS probe_${family} DESTINATION lib/rankscope/${family})
endforeach()
