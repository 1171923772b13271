add_subdirectory(slurm)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME rankscope)

# The example is an ordinary MPI program: it knows nothing of rankscope.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(heat_cpu heat/main.c heat/slab_cpu.c)
target_link_libraries(heat_cpu PRIVATE MPI::MPI_C m)

if(CMAKE_CUDA_COMPILER)
  add_executable(heat_cuda heat/main.c heat/slab_cuda.cu)
  target_link_libraries(heat_cuda PRIVATE MPI::MPI_C m ${CMAKE_DL_LIBS})
endif()
