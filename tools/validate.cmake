# The stepper shows a native program the CPU that the runtime would, through the runtime's own code.
set(cpu_view ${PROJECT_SOURCE_DIR}/isa/${SIMPROF_ISA}/kernel/cpuid.c)
target_sources(simprof_objects PRIVATE ${cpu_view})
target_sources(simprof_sanitized PRIVATE ${cpu_view})
