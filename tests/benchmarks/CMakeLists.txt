set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(mpi_calls mpi_calls.c)
target_link_libraries(mpi_calls PRIVATE MPI::MPI_C)
add_library(bare_mpi MODULE bare_mpi.c)
target_link_libraries(bare_mpi PRIVATE MPI::MPI_C)
add_executable(bare_hdf5 bare_hdf5.c)
target_link_libraries(bare_hdf5 PRIVATE hdf5_${MPI_FIRST} MPI::MPI_C)

if(WITH_COUNTERS AND CUDA_cupti_LIBRARY)
  add_library(bare_cupti MODULE bare_cupti.c)
  target_link_libraries(bare_cupti PRIVATE cuda_headers ${CUDA_cupti_LIBRARY})
endif()
