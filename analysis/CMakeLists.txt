add_library(rs_analysis STATIC
  blame.c call_sites.c cases.c change.c costs.c coverage.c critical_path.c crowding.c diff.c
  efficiency.c evidence.c excess.c findings.c health.c insides.c kernels.c loads.c matching.c
  memory_need.c must.c
  phrases.c places.c post.c progress.c ranges.c replay.c report.c scanner.c scenes.c stalls.c
  suspects.c symbols.c times.c verdicts.c wait_map.c warnings.c way_back.c whatif.c window_survey.c
  windows.c wording.c
  graph/build.c graph/collectives.c graph/gpu_waits.c graph/gpu_work.c graph/graph.c
  graph/host_calls.c graph/inference.c graph/latency.c graph/links.c graph/meanings.c
  graph/messages.c graph/nccl.c graph/owners.c graph/parts.c graph/polls.c graph/preemption.c
  graph/sharing.c graph/threads.c graph/totals.c
  steps/marks.c steps/mpi_marks.c steps/nccl_marks.c steps/nvtx_marks.c steps/steps.c
  ending/ending.c ending/nccl.c ending/waits.c ending/words.c
  render/json.c render/json_causes.c render/json_insides.c render/json_values.c render/text.c
  render/text_causes.c render/text_insides.c
  export/csv.c export/paraview.c export/perfetto.c export/protobuf.c export/texts.c export/tracks.c
  page/contents.c page/page.c)
file(GLOB page_sources CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
# The assembler embeds the page's files, in symbols that link-time optimisation would not see.
set_source_files_properties(page/page.c PROPERTIES OBJECT_DEPENDS "${page_sources}"
                            COMPILE_OPTIONS -fno-lto
                            COMPILE_DEFINITIONS RS_PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/page/")
# Sums of a damaged trace's times may overflow, which must give wrong figures and nothing worse.
target_compile_options(rs_analysis PRIVATE -fwrapv)
target_link_libraries(rs_analysis PUBLIC rs_store PRIVATE PkgConfig::JANSSON PkgConfig::LIBDW stdc++ m)
