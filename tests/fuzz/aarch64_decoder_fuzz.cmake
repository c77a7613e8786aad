# This decoder builds on any host, apart from the file that needs the processor's registers.
simprof_sources(decoder isa/aarch64/decode)
list(FILTER decoder EXCLUDE REGEX client_request)
target_sources(${name} PRIVATE ${decoder})
