<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-srf-studio-project">
    <comment>SRF Studio project</comment>
    <sub-class-of type="application/zip"/>
    <icon name="srf-studio"/>
    <glob pattern="*.srfproject"/>
  </mime-type>
</mime-info>
