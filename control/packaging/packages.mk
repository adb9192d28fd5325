# make dist and make deb.

DIST = pg_kept-$(EXTVERSION)
DEB = postgresql-$(PG_MAJOR)-pg-kept
DEB_WORK = $(BUILD)/deb

# PGXN wants META.json at the top of the archive.
dist:
	rm -rf build/$(DIST) build/$(DIST).zip
	mkdir -p build/$(DIST)
	git ls-files --error-unmatch Makefile >/dev/null
	git ls-files -z --cached --others --exclude-standard | xargs -0 cp -p --parents -t build/$(DIST)
	sed 's/@VERSION@/$(EXTVERSION)/' control/packaging/META.json.in >build/$(DIST)/META.json
	cd build && zip -qr $(DIST).zip $(DIST) && rm -r $(DIST)

# $(call build_deb,package,library,control file) packs what is installed under the package's folder.
define build_deb
	install -D -m 644 LICENSE $(DEB_WORK)/debian/$(1)/usr/share/doc/$(1)/copyright
	install -d -m 755 $(DEB_WORK)/debian/$(1)/DEBIAN
	strip --strip-unneeded $(DEB_WORK)/debian/$(1)$(pkglibdir)/$(2)
	cd $(DEB_WORK) && touch debian/control && \
		dpkg-shlibdeps --warnings=0 -T$(1).libraries debian/$(1)$(pkglibdir)/$(2)
	sed -e 's/@MAJOR@/$(PG_MAJOR)/; s/@VERSION@/$(EXTVERSION)/' \
		-e "s/@ARCHITECTURE@/$$(dpkg --print-architecture)/" \
		-e "s/@LIBRARIES@/$$(sed 's/^shlibs:Depends=//' $(DEB_WORK)/$(1).libraries)/" \
		control/packaging/$(3) >$(DEB_WORK)/debian/$(1)/DEBIAN/control
	dpkg-deb --root-owner-group --build $(DEB_WORK)/debian/$(1) build
endef

# pg_kept_kafka has a package of its own, so that pg_kept's depends on no Kafka client.
deb: all
	@test '$(bindir)' = /usr/lib/postgresql/$(PG_MAJOR)/bin || \
		{ echo "make deb needs PG_CONFIG to name a server from a Debian package" >&2; exit 1; }
	rm -rf $(DEB_WORK)
	umask 022 && $(MAKE) -s install KAFKA=no DESTDIR=$(DEB_WORK)/debian/$(DEB)
	$(call build_deb,$(DEB),pg_kept.so,debian-control.in)
	umask 022 && $(MAKE) -s install-kafka DESTDIR=$(DEB_WORK)/debian/$(DEB)-kafka
	$(if $(WITH_KAFKA),$(call build_deb,$(DEB)-kafka,pg_kept_kafka.so,debian-control-kafka.in))

.PHONY: dist deb
