# SPDX-License-Identifier: MIT

python_dir = get_option('pythondir')
if python_dir == ''
  python = import('python').find_installation()
  python_dir = python.get_install_dir(pure: get_option('python') == 'system')
endif
package = python_dir / 'zdpu'

# Only a wheel needs tags, which came with Meson 0.60.
tagged = get_option('python') == 'bundle' ? {'install_tag': 'python-runtime'} : {}
install_subdir('zdpu', install_dir: python_dir, kwargs: tagged,
  exclude_directories: ['__pycache__', 'compat/__pycache__', 'qat/__pycache__'])

bundle = []
if get_option('python') == 'bundle'
  # A wheel cannot hold symbolic links, so these are linked again, without a version in their names.
  bundled = {
    'install': true,
    'install_dir': package / '_bundle',
    'install_rpath': '$ORIGIN',
    'install_tag': 'python-runtime',
  }
  bundle += shared_library('zdpu', link_whole: runtime, link_with: core,
    dependencies: [core_deps, runtime_deps], kwargs: bundled)
  if get_option('compiler')
    bundle += shared_library('zdpu-compiler', link_whole: compiler, link_with: [core, bundle],
      dependencies: core_deps, kwargs: bundled)
    if hdf5.found()
      executable('read-hdf5', hdf5_reader_sources, include_directories: includes,
        dependencies: hdf5, kwargs: bundled + {'install_dir': package / '_bundle/zdpu'})
    endif
  endif
  bundle += executable('zdpu-command',
    objects: command.extract_all_objects(recursive: false),
    link_with: bundle, dependencies: tool_system_deps, kwargs: bundled)
endif
