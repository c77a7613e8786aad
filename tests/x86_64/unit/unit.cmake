# Every unit test of this folder needs the decoder, which the hosted code lacks.
target_sources(${name} PRIVATE
  ${PROJECT_SOURCE_DIR}/isa/x86_64/kernel/clipped_state.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/kernel/cpuid.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/decode/decode.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/decode/flags_again.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/emit/readdress.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/decode/shape.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/kernel/sources.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/decode/timing_classes.c
  ${PROJECT_SOURCE_DIR}/isa/x86_64/decode/timing_ops.c)
