# The libraries, the manual and the completions, and installing them beside the command.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
ZSHDIR ?= $(DATADIR)/zsh/site-functions
OBJCOPY ?= objcopy

VERSION := $(shell sed -n 's/.*define IMGCONV_VERSION "\(.*\)"/\1/p' src/imgconv.h)
# The soname counts changes that break programs linked with the library, and not releases.
SONAME := libimgconv.so.1
SHARED_LIBRARY := $(SONAME).$(VERSION)
FROM_HELP := $(addprefix $(BUILD)/,imgconv.1 imgconv.bash imgconv.zsh)
CLUSTER_SCRIPTS := $(wildcard scripts/cluster/*.sh scripts/cluster/*.py)
REFRESH_LOADER = $(if $(DESTDIR)$(filter-out /usr/%,$(LIBDIR)),,[ "$$(id -u)" != 0 ] || ldconfig)

# Static runtimes go inside both libraries, so their users link only the system's.
BUNDLED_LIBS = $(filter -L% %.a -l%_static,$(LIBS))
SYSTEM_LIBS = $(sort $(filter -l% -pthread,$(filter-out $(BUNDLED_LIBS),$(LIBS))))

.PHONY: libraries installable install uninstall docs
libraries: $(BUILD)/libimgconv.a $(BUILD)/$(SHARED_LIBRARY)
installable: $(BUILD)/imgconv libraries $(FROM_HELP)

# One object whose only global names are the API's. Section groups are dissolved, or the user's linker would
# drop some in favour of the user's copies, which our local names no longer reach. C++'s "unique" names can
# be made local only once they are weak.
$(BUILD)/libimgconv.a: $(BUILD)/internal.a
	$(call brief,LINK)$(CC) -r -nostdlib -Wl,--force-group-allocation -Wl,--whole-archive $< \
		-Wl,--no-whole-archive -Wl,--start-group $(BUNDLED_LIBS) -Wl,--end-group -o $(BUILD)/imgconv.o
	@$(OBJCOPY) --wildcard --weaken-symbol='_Z*' $(BUILD)/imgconv.o
	@$(OBJCOPY) --wildcard --keep-global-symbol='imgconv_*' $(BUILD)/imgconv.o
	@rm -f $@ && $(AR) qcs $@ $(BUILD)/imgconv.o

# Pooled threads outlive the calls that start them, so the library must stay loaded after dlclose.
$(BUILD)/$(SHARED_LIBRARY): $(BUILD)/internal.a packaging/exports.map
	$(call brief,LINK)$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),-z,defs,-z,nodelete \
		-Wl,--version-script,packaging/exports.map -Wl,--whole-archive $< -Wl,--no-whole-archive $(LIBS) -o $@

$(FROM_HELP): $(BUILD)/%: packaging/%.in packaging/from_help.py $(BUILD)/imgconv
	$(call brief,HELP)python3 packaging/from_help.py $(BUILD)/imgconv $< >$@

docs: $(BUILD)/imgconv
	python3 packaging/from_help.py $< docs/reference/options.md >$(BUILD)/options.md && cp $(BUILD)/options.md docs/reference/options.md

install: installable
	install -D -m 755 $(BUILD)/imgconv '$(DESTDIR)$(BINDIR)/imgconv'
	install -D -m 644 src/imgconv.h '$(DESTDIR)$(INCLUDEDIR)/imgconv.h'
	install -d '$(DESTDIR)$(LIBDIR)/pkgconfig' '$(DESTDIR)$(DATADIR)/imgconv/filters' \
		'$(DESTDIR)$(DATADIR)/imgconv/cluster'
	install -m 644 $(BUILD)/libimgconv.a $(BUILD)/$(SHARED_LIBRARY) '$(DESTDIR)$(LIBDIR)'
	ln -sf $(SHARED_LIBRARY) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libimgconv.so'
	sed -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; /dir=/s/ /\\ /g' \
		-e 's|@VERSION@|$(VERSION)|; s|@LIBS@|$(SYSTEM_LIBS)|' packaging/imgconv.pc.in | \
		install -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/pkgconfig/imgconv.pc'
	install -m 644 filters/*.txt '$(DESTDIR)$(DATADIR)/imgconv/filters'
	install -m 755 $(CLUSTER_SCRIPTS) '$(DESTDIR)$(DATADIR)/imgconv/cluster'
	install -D -m 644 $(BUILD)/imgconv.1 '$(DESTDIR)$(DATADIR)/man/man1/imgconv.1'
	install -D -m 644 $(BUILD)/imgconv.bash '$(DESTDIR)$(DATADIR)/bash-completion/completions/imgconv'
	install -D -m 644 $(BUILD)/imgconv.zsh '$(DESTDIR)$(ZSHDIR)/_imgconv'
	install -D -m 644 CHANGELOG.md '$(DESTDIR)$(DATADIR)/doc/imgconv/CHANGELOG.md'
	install -D -m 644 LICENSE '$(DESTDIR)$(DATADIR)/doc/imgconv/copyright'
	$(REFRESH_LOADER)

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/imgconv' '$(DESTDIR)$(INCLUDEDIR)/imgconv.h' '$(DESTDIR)$(ZSHDIR)/_imgconv' \
		$(foreach file,libimgconv.a libimgconv.so $(SONAME) $(SHARED_LIBRARY) pkgconfig/imgconv.pc, \
			'$(DESTDIR)$(LIBDIR)/$(file)') \
		$(foreach file,man/man1/imgconv.1 bash-completion/completions/imgconv doc/imgconv/copyright \
			doc/imgconv/CHANGELOG.md \
			$(addprefix imgconv/,$(wildcard filters/*.txt) $(CLUSTER_SCRIPTS:scripts/%=%)), \
			'$(DESTDIR)$(DATADIR)/$(file)')
	for folder in imgconv/filters imgconv/cluster imgconv doc/imgconv; do \
		[ ! -d '$(DESTDIR)$(DATADIR)'/$$folder ] || rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(DATADIR)'/$$folder; \
	done
	$(REFRESH_LOADER)
