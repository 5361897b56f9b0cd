; Inno Setup, after PyInstaller: iscc /DVersion=0.2.0 packaging\windows\installer.iss
; Untested: it has not been run on Windows.

[Setup]
AppName=SRF Studio
AppVersion={#Version}
DefaultDirName={autopf}\SRF Studio
PrivilegesRequired=lowest
ArchitecturesAllowed=x64compatible
ArchitecturesInstallIn64BitMode=x64compatible
ChangesAssociations=yes
SourceDir=..\..
LicenseFile=LICENSE
OutputDir=dist
OutputBaseFilename=srf-studio-setup
UninstallDisplayIcon={app}\SRF Studio.exe

[Files]
Source: "dist\srf-studio\*"; DestDir: "{app}"; Flags: recursesubdirs ignoreversion

[Icons]
Name: "{autoprograms}\SRF Studio"; Filename: "{app}\SRF Studio.exe"

[Registry]
Root: HKA; Subkey: "Software\Classes\SRFStudio.File"; ValueType: string; ValueData: "SRF Studio file"; Flags: uninsdeletekey
Root: HKA; Subkey: "Software\Classes\SRFStudio.File\DefaultIcon"; ValueType: string; ValueData: "{app}\SRF Studio.exe,0"
Root: HKA; Subkey: "Software\Classes\SRFStudio.File\shell\open\command"; ValueType: string; ValueData: """{app}\SRF Studio.exe"" ""%1"""
Root: HKA; Subkey: "Software\Classes\.srfproject"; ValueType: string; ValueData: "SRFStudio.File"; Flags: uninsdeletekey
; Images get an entry under "Open with", and keep their default program.
Root: HKA; Subkey: "Software\Classes\.jpg\OpenWithProgids"; ValueType: string; ValueName: "SRFStudio.File"; Flags: uninsdeletevalue
Root: HKA; Subkey: "Software\Classes\.jpeg\OpenWithProgids"; ValueType: string; ValueName: "SRFStudio.File"; Flags: uninsdeletevalue
Root: HKA; Subkey: "Software\Classes\.png\OpenWithProgids"; ValueType: string; ValueName: "SRFStudio.File"; Flags: uninsdeletevalue
Root: HKA; Subkey: "Software\Classes\.tif\OpenWithProgids"; ValueType: string; ValueName: "SRFStudio.File"; Flags: uninsdeletevalue
Root: HKA; Subkey: "Software\Classes\.tiff\OpenWithProgids"; ValueType: string; ValueName: "SRFStudio.File"; Flags: uninsdeletevalue
Root: HKA; Subkey: "Software\Classes\.webp\OpenWithProgids"; ValueType: string; ValueName: "SRFStudio.File"; Flags: uninsdeletevalue
Root: HKA; Subkey: "Software\Classes\.dng\OpenWithProgids"; ValueType: string; ValueName: "SRFStudio.File"; Flags: uninsdeletevalue
