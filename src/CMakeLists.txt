add_library(rs_base STATIC
  base/bounded.c base/claim.c base/descriptor.c base/hash.c base/loaded.c base/map.c base/memory.c
  base/options.c base/path.c base/preload.c base/process.c base/quantities.c base/rebind.c
  base/secrets.c base/set.c base/spans.c base/statistics.c base/status.c base/text.c base/vector.c)
target_link_libraries(rs_base PUBLIC product_settings)

add_library(rs_format STATIC format/block.c format/heartbeat.c format/liveness.c format/order.c
  format/packing.c format/scan.c format/scan_records.c format/schema.c format/spool_folder.c)
target_link_libraries(rs_format PUBLIC rs_base)

add_executable(format_page EXCLUDE_FROM_ALL format/page.c)
target_link_libraries(format_page PRIVATE rs_format)

add_library(rs_clock STATIC clock/curve.c clock/fit.c clock/gpu_time.c clock/tighten.c)
target_link_libraries(rs_clock PUBLIC rs_format)

# The preload's part of src/. It sees the headers of MPI and PMIx, but links neither.
add_library(rs_capture OBJECT
  clock/probe.c clock/ticks.c job/consensus.c job/family.c job/launcher.c job/naming.c job/pmpi.c
  job/roll_call.c job/torchrun.c runtime/buffer.c runtime/control.c runtime/disk_share.c
  runtime/dlsym.c runtime/driver_hook.c runtime/environment.c runtime/interposers.c
  runtime/journal.c runtime/lookups.c
  runtime/merge.c runtime/orders.c runtime/pulse.c runtime/runtime.c runtime/spool_file.c
  runtime/windows.c)
target_include_directories(rs_capture SYSTEM PUBLIC ${MPI_C_INCLUDE_DIRS} ${PMIX_INCLUDE_DIRS})
target_link_libraries(rs_capture PUBLIC rs_format)
set_source_files_properties(runtime/dlsym.c PROPERTIES
                            COMPILE_OPTIONS "-O2;-fno-sanitize=all;-fno-lto;-fno-stack-protector")

add_library(rs_store STATIC
  store/align.c store/at_exit.c store/check.c store/collect.c store/column_sum.c store/columns.c
  store/cursor.c store/definitions.c store/distinct.c store/families.c store/hdf5_calls.c
  store/job_tables.c store/mpi_io.c store/numbering.c store/orderings.c store/overview.c
  store/publish.c store/read_back.c store/reader.c store/recovery.c store/seats.c store/share.c store/survey.c store/team.c store/vtk.c
  store/writer.c)
target_link_libraries(rs_store PUBLIC rs_clock parallel_hdf5)

add_library(store_module MODULE store/module.c)
target_link_libraries(store_module PRIVATE rs_store)
set_target_properties(store_module PROPERTIES PREFIX "" OUTPUT_NAME store
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rankscope)
install(TARGETS store_module DESTINATION lib/rankscope)

if(WITH_CUDA)
  add_library(rs_cupti STATIC cuda/library.c)
  target_link_libraries(rs_cupti PUBLIC rs_base cuda_headers)
  get_filename_component(cuda_root ${CUDAToolkit_BIN_DIR} DIRECTORY)
  target_compile_definitions(rs_cupti PRIVATE RS_CUDA_ROOT="${cuda_root}"
                                      PUBLIC RS_WITH_COUNTERS=$<BOOL:${WITH_COUNTERS}>)

  add_library(rankscope_cuda MODULE
    cuda/activity_buffers.c cuda/callbacks.c cuda/calls.c cuda/decode.c cuda/devices.c
    cuda/events.c cuda/health.c cuda/idleness.c cuda/injection.c cuda/instantiation.c
    cuda/launch_gate.c
    cuda/nccl_graphs.c cuda/nccl_operations.c cuda/nccl_plugin.c cuda/nvtx_injection.c
    cuda/nvtx_ranges.c cuda/pc_sampling.c cuda/source.c cuda/source_lines.c cuda/stations.c
    cuda/tracing.c cuda/window_edges.c)
  target_link_libraries(rankscope_cuda PRIVATE rankscope_preload rs_cupti rs_format)
  target_link_options(rankscope_cuda PRIVATE LINKER:-z,nodelete)
  set_target_properties(rankscope_cuda PROPERTIES INSTALL_RPATH $ORIGIN
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS rankscope_cuda DESTINATION lib)
endif()

if(WITH_COUNTERS)
  target_sources(rs_cupti PRIVATE cuda/metric_groups.c cuda/metric_names.c cuda/profiler.c)
  target_sources(rankscope_cuda PRIVATE cuda/counters.c cuda/pm_sampling.c cuda/selection.c)
  add_executable(metrics cuda/metric_listing.c)
  target_link_libraries(metrics PRIVATE rs_cupti)
  set_target_properties(metrics PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rankscope)
  install(TARGETS metrics DESTINATION lib/rankscope)
endif()

add_executable(probe doctor/probe.c)
target_link_libraries(probe PRIVATE rs_base MPI::MPI_C)
set_target_properties(probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rankscope)
install(TARGETS probe DESTINATION lib/rankscope)

add_executable(rankscope
  cli/analysing.c cli/arguments.c cli/check.c cli/ctl.c cli/diff.c cli/doctor.c cli/export.c cli/main.c
  cli/metrics.c cli/observer.c cli/output.c cli/recover.c cli/report.c cli/run.c cli/whatif.c
  clock/ticks.c doctor/clock.c doctor/gpu.c doctor/mpi.c doctor/output.c doctor/say.c doctor/trial.c job/launcher.c steering/exchange.c steering/wording.c)
target_link_libraries(rankscope PRIVATE rs_analysis PkgConfig::JANSSON)
set_target_properties(rankscope PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS rankscope DESTINATION bin)
