# The Python package. pip builds it through `wheel-parts`; `make wheel` also bundles the codec libraries,
# and code for every generation of GPU.
PYTHON ?= python3
WHEEL_PARTS := $(BUILD)/wheel
EXTENSION_OBJECTS := $(call objects,$(wildcard python/extension/*.c))
# CFITSIO would bring thirty network and encryption libraries with it, so the system's is used.
CODEC_LIBRARIES := $(patsubst lib%,%,$(patsubst zlib,z,$(filter-out stb cfitsio,$(FOUND_CODECS))))

.PHONY: wheel wheel-parts wheel-parts-folder python-test wheel-test
$(EXTENSION_OBJECTS): FILE_FLAGS += -DPY_SSIZE_T_CLEAN -DPy_LIMITED_API=0x030B0000 \
	-isystem $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

# As in the shared library, pooled threads outlive their calls.
$(WHEEL_PARTS)/_core.abi3.so: $(EXTENSION_OBJECTS) $(BUILD)/internal.a
	@mkdir -p $(@D)
	$(call brief,LINK)$(CC) $(CFLAGS) $(LDFLAGS) -s -shared -Wl,-z,nodelete,--exclude-libs,ALL $^ $(LIBS) -o $@

# Unlike the newer RUNPATH, an RPATH also serves the libraries that the codecs need in turn.
$(WHEEL_PARTS)/imgconv: $(call objects,$(CLI_SOURCES)) $(BUILD)/internal.a
	@mkdir -p $(@D)
	$(call brief,LINK)$(CC) $(CFLAGS) $(LDFLAGS) -s -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../libexec/imgconv' \
		$^ $(LIBS) -o $@

wheel-parts: $(WHEEL_PARTS)/_core.abi3.so $(WHEEL_PARTS)/imgconv
	@rm -rf $(WHEEL_PARTS)/codecs
	$(if $(BUNDLE_CODECS),CC='$(CC)' packaging/bundle_codecs.sh $(WHEEL_PARTS)/codecs $(CODEC_LIBRARIES))

wheel-parts-folder:
	@echo $(abspath $(WHEEL_PARTS))

wheel: $(WHEEL_PARTS)/_core.abi3.so $(WHEEL_PARTS)/imgconv
	BUNDLE_CODECS=1 $(PYTHON) -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir '$(DIST)' .

# Against whichever imgconv $(PYTHON) has installed.
python-test:
	$(PYTHON) tests/run.py --no-cli $(wildcard tests/python/test_*.py)

# TORCH_PYTHON may name a Python that has PyTorch, whose packages then need no download.
wheel-test: DIST := $(BUILD)/dist
wheel-test: wheel
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
		$(if $(TORCH_PYTHON),'$(TORCH_PYTHON)' -m venv --system-site-packages,$(PYTHON) -m venv) "$$folder" && \
		"$$folder/bin/pip" install --quiet --disable-pip-version-check --no-compile \
			$$(ls -t $(DIST)/imgconv-*.whl | head -n 1) --requirement tests/python/requirements.txt && \
		$(MAKE) --no-print-directory python-test PYTHON="$$folder/bin/python"
