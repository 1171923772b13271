# Stand-ins for the CUDA driver, CUPTI and NVML. They are never installed.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/double)

add_library(double_driver SHARED
  contexts.c copies.c devices.c events.c launches.c nccl_ranges.c reporting.c timeline.c)
target_link_libraries(double_driver PUBLIC cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(double_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_library(double_cupti SHARED callbacks.c cupti.c pc_sampling.c sharing.c)
target_link_libraries(double_cupti PRIVATE double_driver)
target_link_options(double_cupti PRIVATE LINKER:-Bsymbolic) # as the real one is
set_target_properties(double_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION ${CUDAToolkit_VERSION_MAJOR})
if(WITH_COUNTERS)
  target_sources(double_cupti PRIVATE counters.c)
  target_compile_definitions(double_cupti PRIVATE REAL_CUPTI="${CUDA_cupti_LIBRARY}")
endif()

add_library(double_nvml SHARED nvml.c)
set_target_properties(double_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1)
target_compile_options(double_nvml PRIVATE -Wno-missing-prototypes) # there is no nvml.h
