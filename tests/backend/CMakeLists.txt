meshax_add_subfolders()
