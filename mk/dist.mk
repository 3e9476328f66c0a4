# make dist: a tarball of the tracked files. make deb: a Debian package, for every generation of GPU. Both go to DIST.
DIST ?= dist
MAINTAINER_EMAIL ?= $(shell git config user.email || git log -1 --format=%ae)

.PHONY: dist deb
dist:
	@mkdir -p '$(DIST)' $(BUILD)
	git ls-files -z >$(BUILD)/tracked
	tar --null --files-from=$(BUILD)/tracked --transform='s|^|imgconv-$(VERSION)/|S' --owner=0 --group=0 \
		--numeric-owner --mode=go-w --mtime=@$$(git log -1 --format=%ct) -czf '$(DIST)/imgconv-$(VERSION).tar.gz'

deb: installable
	@mkdir -p '$(DIST)' && rm -rf $(BUILD)/deb
	umask 022 && $(MAKE) --no-print-directory install DESTDIR=$(BUILD)/deb PREFIX=/usr \
		LIBDIR=/usr/lib/$$($(CC) -print-multiarch) ZSHDIR=/usr/share/zsh/vendor-completions
	packaging/make_deb.sh $(BUILD)/deb '$(VERSION)' '$(MAINTAINER_EMAIL)' '$(DIST)'
