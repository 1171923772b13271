sources_in(sources support trace graph graph/nodes graph/build structure waits hang kernels
           replay diagnosis code watch report queries render page export)
add_library(rs_analysis STATIC ${sources})
file(GLOB page_sources CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
# The assembler embeds the page's files, in symbols that link-time optimisation would not see.
set_source_files_properties(page/page.c PROPERTIES OBJECT_DEPENDS "${page_sources}"
                            COMPILE_OPTIONS -fno-lto
                            COMPILE_DEFINITIONS RS_PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/page/")
# Sums of a damaged trace's times may overflow, which must give wrong figures and nothing worse.
target_compile_options(rs_analysis PRIVATE -fwrapv)
target_link_libraries(rs_analysis PUBLIC rs_store PRIVATE PkgConfig::JANSSON m)
