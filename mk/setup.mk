# The other makefiles look for compilers and headers as they are read. So when `setup` is a goal only this
# file is read, and a second make builds the remaining goals once the packages are there.
LATER_GOALS := $(filter-out setup,$(MAKECMDGOALS))
SETUP_JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc | awk '{ print ($$1 > 8 ? 8 : $$1) }'))

.PHONY: setup after-setup $(LATER_GOALS)
setup:
	@scripts/setup.sh

after-setup: setup
	@$(MAKE) --no-print-directory $(SETUP_JOBS) $(LATER_GOALS)

ifneq ($(LATER_GOALS),)
$(LATER_GOALS): after-setup
	@:
endif
