sources_in(sources support trace graph graph/nodes graph/build structure waits hang kernels
           replay diagnosis code watch report queries render page export)
file(GLOB page_sources CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
# The assembler embeds the page's files, in symbols that link-time optimisation would not see.
set_source_files_properties(page/page.c PROPERTIES OBJECT_DEPENDS "${page_sources}"
                            COMPILE_OPTIONS -fno-lto
                            COMPILE_DEFINITIONS RS_PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/page/")
set(view_script ${CMAKE_CURRENT_SOURCE_DIR}/export/paraview_view.py)
set_source_files_properties(export/paraview_script.c PROPERTIES OBJECT_DEPENDS "${view_script}"
                            COMPILE_OPTIONS -fno-lto
                            COMPILE_DEFINITIONS RS_VIEW_SCRIPT="${view_script}")

# Other tools' formats. These need neither MPI nor HDF5, so they are built once.
sources_in(format_sources import import/common import/flight_recorder)
add_library(rs_formats STATIC ${format_sources})
target_compile_options(rs_formats PRIVATE -fwrapv)
target_link_libraries(rs_formats PUBLIC rs_symbols PRIVATE PkgConfig::JANSSON PkgConfig::LIBDW m)
function(add_format library what)
  if(${library}_FOUND)
    sources_in(found ${ARGN})
    target_sources(rs_formats PRIVATE ${found})
    target_link_libraries(rs_formats PRIVATE PkgConfig::${library})
  else()
    message(STATUS "rankscope: built without ${library}, so ${what} are not supported")
    target_compile_definitions(rs_formats PRIVATE RS_WITHOUT_${library})
  endif()
endfunction()
add_format(YAJL "the traces of PyTorch's profiler" import/kineto)
add_format(SQLITE "the exports of Nsight Systems" import/nsight)
add_format(OTF2 "OTF2's archives" import/otf2 export/otf2)

foreach(family ${WRITING_FAMILIES})
  add_library(rs_analysis_${family} STATIC ${sources})
  # Sums of a damaged trace's times may overflow, which must give wrong figures and nothing worse.
  target_compile_options(rs_analysis_${family} PRIVATE -fwrapv)
  target_link_libraries(rs_analysis_${family} PUBLIC rs_store_${family} PRIVATE PkgConfig::JANSSON m)
  lint_only_if_first(${family} rs_analysis_${family})
endforeach()
add_library(rs_analysis ALIAS rs_analysis_${MPI_FIRST})

# Debian's Python finds it there under /usr, whatever its version.
install(DIRECTORY python/rankscope DESTINATION lib/python3/dist-packages PATTERN __pycache__ EXCLUDE)
