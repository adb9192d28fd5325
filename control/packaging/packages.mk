# make dist and make deb.

DIST = pg_kept-$(EXTVERSION)
DEB = postgresql-$(PG_MAJOR)-pg-kept
DEB_WORK = $(BUILD)/deb
DEB_ROOT = $(DEB_WORK)/debian/$(DEB)

# PGXN wants META.json at the top of the archive.
dist:
	rm -rf build/$(DIST) build/$(DIST).zip
	mkdir -p build/$(DIST)
	git ls-files --error-unmatch Makefile >/dev/null
	git ls-files -z --cached --others --exclude-standard | xargs -0 cp -p --parents -t build/$(DIST)
	sed 's/@VERSION@/$(EXTVERSION)/' control/packaging/META.json.in >build/$(DIST)/META.json
	cd build && zip -qr $(DIST).zip $(DIST) && rm -r $(DIST)

deb: all
	@test '$(bindir)' = /usr/lib/postgresql/$(PG_MAJOR)/bin || \
		{ echo "make deb needs PG_CONFIG to name a server from a Debian package" >&2; exit 1; }
	rm -rf $(DEB_WORK)
	umask 022 && mkdir -p $(DEB_ROOT)/DEBIAN && $(MAKE) -s install DESTDIR=$(DEB_ROOT)
	install -D -m 644 LICENSE $(DEB_ROOT)/usr/share/doc/$(DEB)/copyright
	strip --strip-unneeded $(DEB_ROOT)$(pkglibdir)/pg_kept.so
	cd $(DEB_WORK) && touch debian/control && \
		dpkg-shlibdeps --warnings=0 -Tlibraries debian/$(DEB)$(pkglibdir)/pg_kept.so
	sed -e 's/@MAJOR@/$(PG_MAJOR)/; s/@VERSION@/$(EXTVERSION)/' \
		-e "s/@ARCHITECTURE@/$$(dpkg --print-architecture)/" \
		-e "s/@LIBRARIES@/$$(sed 's/^shlibs:Depends=//' $(DEB_WORK)/libraries)/" \
		control/packaging/debian-control.in >$(DEB_ROOT)/DEBIAN/control
	dpkg-deb --root-owner-group --build $(DEB_ROOT) build

.PHONY: dist deb
